"""Starts a worker."""

import gc

if __name__ == "__main__":
    gc.disable()  # Importing pytest makes many objects, and no garbage.
    from .main import main

    gc.enable()
    main()
