"""Prints the seconds that PBKDF2 takes as a loop over the hmac module."""

import hashlib
import hmac
import sys
import time


def derive(password: bytes, salt: bytes, count: int) -> bytes:
    link = hmac.new(password, salt + b"\0\0\0\1", hashlib.sha256).digest()
    total = link
    for _ in range(count - 1):
        link = hmac.new(password, link, hashlib.sha256).digest()
        total = bytes(a ^ b for a, b in zip(total, link, strict=True))
    return total


def main() -> None:
    count = int(sys.argv[1])
    start = time.perf_counter()
    derived = derive(b"pencil", b"salt", count)
    print(time.perf_counter() - start)
    assert derived == hashlib.pbkdf2_hmac("sha256", b"pencil", b"salt", count)


if __name__ == "__main__":
    main()
