"""Puts each tab's name above its panel, so that the steps for "iPhone" and "Android" stay apart."""

from protege.knowledge.html.tree import Node


def label_panels(root: Node) -> None:
    """Move the names out of each row of tabs that is followed by as many panels."""
    tabs: list[Node] = []
    panels_from: dict[Node, list[Node]] = {}  # each set of panels, by its first
    for node in root.walk():
        inner = [child for child in node.children if isinstance(child, Node)]
        if panels := list(filter(_is_panel, inner)):
            panels_from[panels[0]] = panels
        if "tabbed-labels" in node.names:  # MkDocs gives its tabs no roles
            tabs = inner
        elif node.get("role") == "tablist":
            tabs = []
        elif node.get("role") == "tab":
            tabs.append(node)
        elif panels := panels_from.get(node, []):
            if len(tabs) == len(panels):
                for tab, panel in zip(tabs, panels, strict=True):
                    panel.children.insert(0, Node("p", {}, tab.children))
                    tab.children = []
            tabs = []


def _is_panel(node: Node) -> bool:
    return node.get("role") == "tabpanel" or "tabbed-block" in node.names
