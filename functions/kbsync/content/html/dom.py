"""Small moves on the tree that several rules make."""

from turbohtml import Element, Node, Text

HEADINGS = "h1, h2, h3, h4, h5, h6"


def text_of(node: Node) -> str:
    return " ".join(node.text.split())


def label(text: str) -> Element:
    """A bold line, which names what follows without starting a section."""
    return Element("p", None, [Element("strong", None, [Text(text)])])


def child_elements(element: Element, *tags: str) -> list[Element]:
    children = (child for child in element.children if isinstance(child, Element))
    return [child for child in children if not tags or child.tag in tags]
