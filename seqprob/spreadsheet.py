"""Keep users' text as text when a spreadsheet opens our CSV."""

FORMULA_STARTS = ("=", "+", "-", "@")


def as_text_cell(cell: object) -> object:
    """Put an apostrophe before text that a spreadsheet would run. Numbers, even as text, pass as they are."""
    if not isinstance(cell, str) or not cell.lstrip().startswith(FORMULA_STARTS):
        return cell
    is_number = cell[0] in "+-" and cell[1:].replace(".", "", 1).isdecimal()
    return cell if is_number else f"'{cell}"
