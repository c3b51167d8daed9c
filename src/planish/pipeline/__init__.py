"""From files to files: frames, options, batches and summaries."""
