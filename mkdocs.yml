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
  - Home: index.md
  - Your first translation: first-translation.md
  - Completing exams: completing.md
  - Training on your own scans: training.md
  - Adapting a model: adapting.md
  - Your own parts: extending.md
  - Reading the uncertainty: uncertainty.md
  - The verdict: verdict.md
  - Checking and calibrating at your site: your-site.md
  - Cohorts, BIDS and clusters: cohorts.md
  - The method: method.md
  - Reference:
      - Commands: commands.md
      - Translating: translating.md
      - Evaluating: evaluating.md
      - Exporting: export.md
      - Data specs: data-specs.md
      - Pictures: pictures.md
      - Simulated heads: simulation.md
      - Inputs: inputs.md
      - Outputs: outputs.md
      - The report: report.md
      - Python API: python-api.md
      - Glossary: glossary.md
      - Model card: model-card.md
      - Training data: corpus.md
  - Performance: performance.md
  - Architecture: architecture.md
  - Contributing: contributing.md
