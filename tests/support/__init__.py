"""What the tests share: a real kernel, fixture trees and servers."""

NOBODY = 65534  # a user with no rights
