"""What exporters and Prometheus share: HTTP, the table of names, and the way from scraped series to the stream."""
