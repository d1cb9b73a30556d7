# The manual's configuration, for Zensical: `zensical build --clean --strict`.
site_name: Radloom
# Pages link to files, so that the site also opens from a directory.
use_directory_urls: false
exclude_docs: |
  *.py
  __pycache__/

theme:
  font: false  # Fonts would come from the network.
  palette: {primary: teal}
  features: [content.code.copy, navigation.footer, navigation.sections]

markdown_extensions:
  - tables
  - pymdownx.highlight
  - pymdownx.superfences
  - toc: {permalink: true}

validation:
  invalid_links: true
  invalid_link_anchors: true

# Zensical does not check this list against docs/; tests/docs/test_references.py does.
nav:
  - Home: index.md
  - Tutorials:
      - install.md
      - tutorial.md
      - own-data.md
  - How-to guides:
      - scan.md
      - segmentation.md
      - preparing.md
      - extraction.md
      - channels.md
      - tissue.md
      - studies.md
      - Recipes:
          - Overview: recipes.md
          - basic: recipes/basic.md
          - survival: recipes/survival.md
          - sequences: recipes/sequences.md
          - fusion: recipes/fusion.md
          - slices: recipes/slices.md
      - generalising.md
      - scoring.md
      - associations.md
      - checklists.md
      - pyradiomics.md
      - cluster.md
      - editors.md
  - Concepts:
      - validation.md
      - lower-aucs.md
      - search.md
      - outcomes.md
      - patients.md
      - predictors.md
      - architecture.md
  - Reference:
      - glossary.md
      - commands.md
      - python.md
      - settings.md
      - features.md
      - filters.md
      - inputs.md
      - dicom.md
      - tables.md
      - report.md
      - formats.md
      - outputs.md
      - ibsi.md
      - speed.md
