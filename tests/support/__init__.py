"""What the tests share: outside programs, a real kernel, fixture trees and servers."""

from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
NOBODY = 65534  # a user with no rights
