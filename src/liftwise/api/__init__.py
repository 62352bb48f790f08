"""The verbs, which tie the layers together."""
