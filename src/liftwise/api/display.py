"""Answers that are made of blocks, and so can show themselves anywhere."""

from abc import ABC, abstractmethod

from liftwise.reporting import markdown, terminal
from liftwise.reporting.blocks import Block
from liftwise.results.exports import Destination, save


class Displayed(ABC):
    """It prints itself, in a terminal, a ticket or a notebook."""

    @abstractmethod
    def blocks(self) -> list[Block]:
        """What is shown, for any renderer."""

    def to_markdown(self, path: Destination = None) -> str:
        return save(markdown.render(self.blocks()), path)

    def __repr__(self) -> str:
        return terminal.render(self.blocks(), width=terminal.window_width())

    def _repr_html_(self) -> str:
        from liftwise.reporting.html import render

        return render(self.blocks())
