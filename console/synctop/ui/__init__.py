"""The console. Views draw a scene on a canvas, away from the thread that reads keys; only `app` knows Textual."""
