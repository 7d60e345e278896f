"""Lists the ioctls that can change a file system, after ioctl(2) and each one's header.

Many need only a descriptor that is open for reading, and Landlock covers none of them. A request
holds a direction, a size, a family and a number. Every request of a file system's family counts
as a change, unless its direction says that it only reads or it is listed here.
"""

DIRECTION, FAMILY, WITHOUT_SIZE = 0xC0000000, 0xFF00, 0xC000FFFF
_NONE, _WRITE, READ, _BOTH = 0, 0x40000000, 0x80000000, 0xC0000000
TIOCSTI = 0x5412

_GENERIC, _XFS, _BTRFS = ord("f"), ord("X"), 0x94
_FAMILIES = {
    "all file systems, ext4, fscrypt and fs-verity": _GENERIC,
    "inode generations": ord("v"),
    "XFS, and the extended flags of all": _XFS,
    "btrfs, and the labels of all": _BTRFS,
    "FAT, exFAT and NTFS": ord("r"),
    "HFS+": ord("h"),
    "NILFS": ord("n"),
    "OCFS2": ord("o"),
    "ZFS": 0x83,
    "Ceph": 0x97,
    "bcachefs": 0xBC,
    "ReiserFS": 0xCD,
    "SMB": 0xCF,
    "F2FS": 0xF5,
}
FILE_SYSTEM_FAMILIES = tuple(family << 8 for family in _FAMILIES.values())


def _requests(direction: int, family: int, *numbers: int) -> list[int]:
    return [direction | family << 8 | number for number in numbers]


#: Declared as reading, though they change something: SET_ENCRYPTION_POLICY and GOINGDOWN.
CHANGING = (*_requests(READ, _GENERIC, 19), *_requests(READ, _XFS, 125))
HARMLESS = (
    # FIEMAP; PAGEMAP_SCAN and PROCMAP_QUERY; fscrypt's policy and key status; fs-verity's digest.
    *_requests(_BOTH, _GENERIC, 11, 16, 17, 22, 26, 134, 135),
    *_requests(_WRITE, _GENERIC, 21),  # GET_ENCRYPTION_POLICY
    *_requests(_NONE, _GENERIC, 12, 18),  # ext4: flush delayed blocks, and cache the extents.
    *_requests(_BOTH, _XFS, 38, 44, 56, 59),  # Maps of extents.
    # Searches and look-ups, space, device and scrub figures, and lists of subvolumes.
    *_requests(_BOTH, _BTRFS, 17, 18, 20, 29, 30, 35, 36, 52, 59, 61, 62),
    *_requests(_NONE, _BTRFS, 8),  # SYNC
    # FICLONE and FICLONERANGE need a descriptor that was judged when it was opened for writing.
    # WAIT_SYNC waits, and SEND writes to such a descriptor.
    *_requests(_WRITE, _BTRFS, 9, 13, 22, 38),
)
