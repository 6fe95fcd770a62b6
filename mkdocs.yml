site_name: karhunen
theme: {name: readthedocs, highlightjs: false}  # It would be fetched from the web.
use_directory_urls: false  # So that the pages also open from disk.
extra_css: [site.css]
hooks: [tools/site_pages.py]
validation: {omitted_files: warn, unrecognized_links: warn, anchors: warn}
markdown_extensions: [tables, fenced_code, md_in_html]
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            docstring_style: numpy
            # Types are in the signatures, and one entry may describe several parameters.
            docstring_options: {warn_missing_types: false}
            docstring_section_style: list
            filters: ["!^_"]
            heading_level: 2
            inherited_members: true
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_root_full_path: false
            show_root_heading: true
            show_source: false
nav:
  - index.md
  - Tutorial:
      - tutorial.md
      - workbench.md
      - derivation.md
      - gallery.md
  - Jobs:
      - analysis.md
      - questionnaire.md
      - calibration.md
      - classes.md
      - monitoring.md
      - time.md
      - survey.md
      - large-data.md
      - conventions.md
  - Methods:
      - methods.md
      - categorical.md
      - multitable.md
      - latent.md
      - pca-or-factors.md
      - robust.md
      - sparse-pca.md
      - nonlinear.md
      - tensors.md
      - fields.md
      - spikes.md
  - Reference:
      - command-line.md
      - files.md
      - roles.md
      - preprocessing.md
      - new-rows.md
      - model-files.md
      - report.md
      - plots.md
      - api.md
      - estimators.md
      - functions.md
      - figures.md
      - accuracy.md
      - rates.md
      - performance.md
      - changelog.md
      - contributing.md
      - architecture.md
      - glossary.md
