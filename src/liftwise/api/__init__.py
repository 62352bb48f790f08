"""The verbs and their result objects, which tie the layers together."""
