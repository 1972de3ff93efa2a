"""What `ql3 serve` becomes once the deployment is in order.

Starting afresh sheds the command line's imports.
"""

from ql3.daemon import memory

memory.import_libraries()

from ql3.daemon.startup import main  # noqa: E402

main()
