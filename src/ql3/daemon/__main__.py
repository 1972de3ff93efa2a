"""What `ql3 serve` becomes once the deployment is in order.

Starting afresh sheds the command line's imports.
"""

from ql3.daemon import memory

memory.import_msgspec_alone()
memory.import_zoneinfo_alone()

from ql3.daemon.startup import main  # noqa: E402

main()
