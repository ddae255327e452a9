"""The supervisor process: `python -m devspace.supervisor.daemon CHECKOUT COMMON_DIR [SUBFOLDER [--to-stop]]`."""

import gc

if __name__ == "__main__":
    # Modules last and leave next to no garbage. Going through them would delay the start, and later a hook.
    gc.disable()
    from devspace.supervisor.daemon.main import main

    gc.freeze()
    gc.enable()
    main()
