import pytest

from tracer import Symbols


@pytest.fixture
def load(tmp_path):
    def load(*contents, **options):
        paths = [tmp_path / f"file{number}" for number in range(len(contents))]
        for path, content in zip(paths, contents, strict=True):
            path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return Symbols.load(*paths, **options)

    return load
