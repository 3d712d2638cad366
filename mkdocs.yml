site_name: trio-agent
site_dir: out/site
strict: true
use_directory_urls: false
exclude_docs: |
  *.py
  __pycache__/
hooks: [docs/site_pages.py]
theme:
  name: material
  font: false
  features: [content.code.copy, navigation.sections]
validation:
  omitted_files: warn
  anchors: warn
  unrecognized_links: warn
markdown_extensions:
  - pymdownx.superfences:
      custom_fences:
        - name: mermaid
          class: mermaid
          format: !!python/name:pymdownx.superfences.fence_code_format
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            docstring_options: { warn_unknown_params: false, warn_missing_types: false }
            merge_init_into_class: true
            show_if_no_docstring: true
            show_root_heading: true
            show_source: false
nav:
  - index.md
  - Start: [tutorial.md, recipes.md, examples.md, cli.md, migrating.md, upgrading.md]
  - Write an agent: [library.md, tools.md, tasks.md, context.md, voice.md, asyncio.md]
  - Tune it: [turn-taking.md, options.md]
  - Choose its parts: [graphs.md, local-models.md, providers.md, llms.md, writing-providers.md, transports.md]
  - Test and debug it: [testing.md, evals.md, scenarios.md, traces.md, many-calls.md, scoring.md]
  - Put it to work: [serving.md, webrtc.md, livekit.md, phones.md, protocol.md, deploying.md]
  - Check our claims: [measurements.md, benchmarks.md, contributing.md, barge-in.md]
  - Reference: []
