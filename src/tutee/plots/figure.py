"""The figure that all of tutee's layouts return."""

import io
from collections import defaultdict
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure

_NOTEBOOK_DPI = 100


class CaptionedFigure(Figure):
    """A figure that knows what its panels show, and that a notebook displays without pyplot."""

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        self.panel_captions: dict[Axes, str] = {}

    @property
    def caption(self) -> str:
        """A line for each panel, after its letter. Panels with the same text share a line."""
        letters = defaultdict(list)
        for ax in filter(self.panel_captions.__contains__, self.axes):
            letters[self.panel_captions[ax]].append(ax.get_title(loc="left"))
        return "\n".join(
            f"({', '.join(shared)}) {text}" if any(shared) else text
            for text, shared in letters.items()
        )

    def _repr_png_(self) -> bytes:
        self.savefig(stream := io.BytesIO(), format="png", dpi=_NOTEBOOK_DPI)
        return stream.getvalue()
