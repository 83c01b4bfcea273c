site_name: hinton_recipes
strict: true
theme: readthedocs
nav:
  - index.md
  - rules.md
  - Tasks:
      - own_network.md
      - training.md
      - tables.md
      - frontends.md
      - backbones.md
      - series.md
      - few_labels.md
      - pretraining.md
      - auditing.md
      - tuning.md
      - distribution.md
      - saving.md
  - Reference:
      - planner.md
      - api.md
      - benchmarks.md
      - architecture.md
      - adding_a_frontend.md
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            docstring_section_style: list
            heading_level: 3
            merge_init_into_class: true
            separate_signature: true
            show_root_heading: true
            show_source: false
