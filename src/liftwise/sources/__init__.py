"""Where rows live, and the engines that query them there. Importing this loads no engine."""

from liftwise.sources.descriptions import Database, File, Progress, Source

__all__ = ["Database", "File", "Progress", "Source"]
