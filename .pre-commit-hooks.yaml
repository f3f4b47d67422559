- id: spacekit-validate
  name: spacekit validate
  description: Check the staged memories and agents of every Space in the repository.
  entry: spacekit validate --staged
  language: python
  # pre-commit skips a hook that filters files when a commit only deletes some.
  always_run: true
  pass_filenames: false
