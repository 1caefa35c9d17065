"""What can be measured on each node, judged from any live stream: its attributes, and which metrics arrive."""
