"""Reading, describing, splitting and batching data."""
