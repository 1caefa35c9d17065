"""Ways to draw a page."""

from synctop.reports.page import Page


def rendered(page: Page, format: str) -> str:
    if format == "html":
        from synctop.reports.formats.html import as_html

        return as_html(page)
    from synctop.reports.formats.markdown import as_markdown
    from synctop.reports.formats.text import as_text

    return as_markdown(page) if format == "md" else as_text(page)
