"""Small notebooks for tests."""

import nbformat


def write_notebook(path, *cells, parameters=None, kernel="python3"):
    """A cell is code, or Markdown if it starts with "md:". A pair gives a cell its tags."""
    made = [nbformat.v4.new_code_cell(parameters, metadata={"tags": ["parameters"]})] if parameters else []
    for cell in cells:
        source, tags = (cell, []) if isinstance(cell, str) else cell
        new = nbformat.v4.new_markdown_cell if source.startswith("md:") else nbformat.v4.new_code_cell
        made.append(new(source.removeprefix("md:"), metadata={"tags": tags}))
    if parameters and len(made) > 1 and made[1].cell_type == "markdown":
        made[:2] = made[1], made[0]
    spec = {"name": kernel, "display_name": kernel, "language": "python"}
    nbformat.write(nbformat.v4.new_notebook(cells=made, metadata={"kernelspec": spec}), path)
    return path
