import gc

from onnxjit.cli import app


def main() -> None:
    gc.freeze()  # or the exit would spend longer on the modules than a small model on its run
    app()


if __name__ == "__main__":
    main()
