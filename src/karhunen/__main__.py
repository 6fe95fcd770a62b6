"""`python -m karhunen`."""

from karhunen._cli.main import run

if __name__ == "__main__":
    run()
