# The tools are those of .venv, so their versions are the ones that pyproject.toml names.
repos:
  - repo: local
    hooks:
      - id: ruff-check
        name: ruff check
        entry: .venv/bin/ruff check --fix --force-exclude
        language: system
        types_or: [python, jupyter]
      - id: ruff-format
        name: ruff format
        entry: .venv/bin/ruff format --force-exclude
        language: system
        types_or: [python, jupyter]
      - id: mypy
        name: mypy
        entry: .venv/bin/mypy src
        language: system
        files: ^src/.*\.py$
        pass_filenames: false
      - id: lint-imports
        name: layers
        entry: .venv/bin/lint-imports --no-cache
        language: system
        files: ^src/.*\.py$
        pass_filenames: false
