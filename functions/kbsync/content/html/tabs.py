"""Shows every tab, each under its label."""

from turbohtml import Element

from kbsync.content.html.dom import child_elements, label, text_of

_STRIPS = "[role=tablist], .tabbed-labels, .vp-code-group > .tabs"
_PANELS = "[role=tabpanel], .tabbed-block, .vp-code-group > .blocks > div"


def open_tabs(main: Element) -> None:
    for strip in reversed(main.select(_STRIPS)):
        tabs = strip.select("[role=tab], label") or child_elements(strip)
        panels = _panels(strip)
        if len(panels) == len(tabs):
            for tab, panel in zip(tabs, panels, strict=True):
                panel.insert(0, label(text_of(tab)))
                panel.attrs.pop("role", None)
                panel.remove_class("tabbed-block")
            strip.extract()
        else:
            for tab in tabs:
                tab.tag = "p"
    for name in main.select("summary:not(:has(h1, h2, h3, h4, h5, h6)), input + label"):
        if text_of(name):
            name.replace_with(label(text_of(name)))
    # A button's text is an instruction to the reader, unless it is a heading that folds.
    main.remove("button:not(:is(h1, h2, h3, h4, h5, h6) > button[aria-expanded])")


def _panels(strip: Element) -> list[Element]:
    """The panels nearest to a strip of tabs. Those of inner tab sets are already done."""
    anchor = strip
    for _ in range(3):
        found: list[Element] = []
        for sibling in anchor.next_siblings:
            if isinstance(sibling, Element):
                inside = [sibling] if sibling.matches(_PANELS) else sibling.select(_PANELS)
                if not inside and (found or text_of(sibling)):
                    break
                found += inside
        if found or not isinstance(anchor.parent, Element):
            return found
        anchor = anchor.parent
    return []
