"""The experiment file, its versions, assignment and allocation."""
