"""``python -m tutee``."""

from tutee.cli import main

if __name__ == "__main__":
    main()
