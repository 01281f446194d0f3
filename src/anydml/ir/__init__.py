"""The intermediate representation: what operators lower to and back ends run. See docs/architecture.md."""
