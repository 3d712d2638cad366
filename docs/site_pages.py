"""MkDocs hooks: the README as the first page, and a reference page for each public module."""

import re
from pathlib import Path

from mkdocs.structure.files import File

ROOT = Path(__file__).parents[1]
MODULES = {path.stem: path.read_text().split() for path in ROOT.glob("tests/public_names/*.txt")}


def on_config(config):
    reference = next(entry for entry in config.nav if "Reference" in entry)
    reference["Reference"] = [{name: f"reference/{name}.md"} for name in sorted(MODULES)]


def on_files(files, config):
    readme = re.sub(r"\]\((?!\w+:|#)", "](../", (ROOT / "README.md").read_text("utf-8"))
    files.append(File.generated(config, "index.md", content=readme.replace("](../docs/", "](")))
    for module, names in MODULES.items():
        members = [name for name in names if f"{module}.{name}" not in MODULES]
        content = f"::: {module}\n    options:\n      members: {members}\n"
        files.append(File.generated(config, f"reference/{module}.md", content=content))


def on_page_markdown(markdown, **_):
    """A file outside `docs/` is not in the site, so a link to it becomes its path."""

    def path_only(link):
        text, path = link.groups()
        return text if text == f"`{path}`" else f"{text} (`{path}`)"

    return re.sub(r"\[([^]]+)\]\(\.\./([^)]+)\)", path_only, markdown)
