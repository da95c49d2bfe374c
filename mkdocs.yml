site_name: ugac-med
use_directory_urls: false  # so that the site opens from disk
exclude_docs: |
  *.py
  __pycache__/

theme:
  name: readthedocs  # its fonts come with it
  highlightjs: false  # which it would load from the network
  collapse_navigation: false
  titles_only: true
plugins: []  # the search needs a server

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

nav:
  - Install and demo: index.md
  - Three jobs:
      - A 1 mm T1: morphometry.md
      - Missing contrasts: completing.md
      - Your own site: adapting.md
  - How far to trust it:
      - Model card: model-card.md
      - The uncertainty: uncertainty.md
      - The verdict: verdict.md
      - Evaluating: evaluating.md
  - Reference:
      - Commands: commands.md
      - Inputs: inputs.md
      - Outputs: outputs.md
      - The report: report.md
      - BIDS and clusters: cohorts.md
      - Python API: python-api.md
      - Exporting: export.md
      - Performance: performance.md
  - Your own model:
      - Training: training.md
      - Data specs: data-specs.md
      - Your own parts: extending.md
      - Pictures: pictures.md
      - The method: method.md
      - Training data: corpus.md
  - Architecture: architecture.md
