"""Where in the model an edit is made."""

from typing import Literal, NamedTuple

NamedSite = Literal["output", "attention", "mlp", "embedding", "every_write"]
Site = NamedSite | int
"""A number is one attention head."""

NOT_IN_ONE_BLOCK = "embedding", "every_write"
"""At these sites, the layer only says which layer's vector is used."""


class Spot(NamedTuple):
    layer: int
    site: Site


def spots_of(site: Site, layer: int, block_count: int) -> list[Spot]:
    if site not in NOT_IN_ONE_BLOCK:
        return [Spot(layer, site)]
    blocks = range(block_count if site == "every_write" else 0)
    return [Spot(0, "embedding"), *(Spot(block, part) for block in blocks for part in ("attention", "mlp"))]


def site_label(site: Site) -> str:
    return f"head {site}" if isinstance(site, int) else site
