"""From what a site serves to markdown, chunks and fingerprints. No I/O."""
