"""What the verbs return: figures, records, `Result` and `Analysis`."""
