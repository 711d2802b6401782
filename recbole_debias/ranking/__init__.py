"""From any scores to lists: the dial, which sets how popular and how even they are, and the top K of each query."""
