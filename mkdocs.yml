site_name: netwright
site_description: Small neural networks, designed, trained, explained and shipped in seconds on a CPU.
site_dir: build/site
use_directory_urls: false  # So that the built site also opens from disk.
strict: true
exclude_docs: tools/

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

theme:
  name: material
  font: false  # The theme's fonts would come from another host.
  features: [navigation.sections, navigation.footer, content.code.copy]

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc: {permalink: true, toc_depth: 3}

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            docstring_style: numpy
            docstring_section_style: list
            # Docstrings describe inherited and forwarded arguments, which no signature names.
            docstring_options: {warnings: false}
            filters: ["!^_"]
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_labels: false
            show_root_full_path: false
            show_source: false

nav:
  - Home: index.md
  - Tutorials:
      - From a table to a decision: tutorials/table.md
      - From a recording to a controller: tutorials/controller.md
      - From a model to a chip: tutorials/chip.md
  - Fit a table:
      - Regression and classification: estimators.md
      - Groups, designs, time and counts: studies.md
      - Monotone models: monotone.md
      - Images and signals: convolution.md
      - Clusters and large tables: scale.md
      - From MATLAB or scikit-learn: migrating.md
  - Understand and decide:
      - Evaluating: evaluate.md
      - Explaining: explain.md
      - Reports and figures: report.md
      - Suggesting settings: suggest.md
      - Planning experiments: plan.md
  - Model a system over time:
      - Dynamic systems: dynamics.md
      - Under feedback: feedback.md
      - Models for controllers: control.md
      - Forecasting: forecasting.md
  - Ship a model:
      - Designing small networks: design.md
      - Export: export.md
      - Excel workbooks: excel.md
      - C and ONNX: firmware.md
  - Learn and teach:
      - A course:
          - Before you start: course.md
          - course/learning.md
          - course/heuristics.md
          - course/faster.md
          - course/generalisation.md
          - course/search.md
          - course/recurrent.md
          - course/experts.md
      - Watching a network learn: scope.md
      - Trainers: trainers.md
      - Penalties: penalties.md
      - Hopfield and Boltzmann networks: memories.md
      - Learning from scored attempts: gren.md
      - Optimisers and tours: optimize.md
  - Reference:
      - Command line: cli.md
      - How tables are read: tables.md
      - The automatic recipe: recipe.md
      - Python API:
          - api/netwright.md
          - api/data.md
          - api/evaluate.md
          - api/explain.md
          - api/design.md
          - api/export.md
          - api/trainers.md
          - api/penalties.md
          - api/optimize.md
          - api/views.md
      - Performance: performance.md
      - Architecture: architecture.md
