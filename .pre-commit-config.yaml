# The static checks of .ci/run, with the same tools from the same environment.
repos:
  - repo: local
    hooks:
      - id: ruff-check
        name: ruff check
        entry: scripts/run ruff check --fix --force-exclude
        language: system
        types_or: [python, pyi]
      - id: ruff-format
        name: ruff format
        entry: scripts/run ruff format --force-exclude
        language: system
        types_or: [python, pyi]
      - id: mypy
        name: mypy
        entry: scripts/run mypy
        language: system
        files: ^(trainer/|pyproject\.toml$)
        pass_filenames: false
      - id: import-linter
        name: import layers
        entry: scripts/run lint-imports
        language: system
        files: ^(trainer/|pyproject\.toml$)
        pass_filenames: false
