"""Execute every vignette. Writes html/NAME.html, and rendered/NAME.md with its figures for the repository."""

import argparse
import os
import re
import shutil
from pathlib import Path

import jupytext
from nbclient import NotebookClient
from nbconvert import HTMLExporter, MarkdownExporter
from nbconvert.writers import FilesWriter

HERE = Path(__file__).parent
WARNING_ORIGIN = re.compile(r"\r?\S+:\d+: (\w*Warning: .*\n)  .*\n")  # a temporary file's name, and its line


def is_progress(output):
    return output.get("name") == "stderr" and "Warning" not in output.text


def build(source, into):
    notebook = jupytext.read(source)
    NotebookClient(notebook, timeout=300, resources={"metadata": {"path": HERE}}).execute()
    for cell in notebook.cells:
        if cell.cell_type == "code":
            cell.outputs = [output for output in cell.outputs if not is_progress(output)]
            for output in cell.outputs:
                if output.get("name") == "stderr":
                    output.text = WARNING_ORIGIN.sub(r"\1", output.text)
    page, resources = HTMLExporter(exclude_input_prompt=True, exclude_output_prompt=True).from_notebook_node(
        notebook, {"metadata": {"name": source.stem}}
    )
    FilesWriter(build_directory=str(into / "html")).write(page, resources, source.stem)
    shutil.rmtree(into / "rendered" / source.stem, ignore_errors=True)
    as_text = {"NbConvertBase": {"display_data_priority": ["image/png", "text/plain"]}}
    text, resources = MarkdownExporter(config=as_text).from_notebook_node(notebook, {"output_files_dir": source.stem})
    FilesWriter(build_directory=str(into / "rendered")).write(text, resources, source.stem)
    print(f"Built {source.stem}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sources", nargs="*", type=Path, default=sorted(HERE.glob("*.md")))
    parser.add_argument("--into", type=Path, default=HERE)
    given = parser.parse_args()
    os.environ.pop("MPLBACKEND", None)
    for source in given.sources:
        build(source, given.into)
