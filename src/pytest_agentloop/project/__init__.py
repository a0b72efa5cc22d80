"""The user's repository: git, snapshots, roles and text form. Only `deliver` writes to the checkout."""
