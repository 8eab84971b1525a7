from tests.app.cli.conftest import gradloom

__all__ = ["gradloom"]
