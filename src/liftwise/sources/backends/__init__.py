"""The engines that run a query where the rows live."""
