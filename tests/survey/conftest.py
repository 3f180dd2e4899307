import pytest


@pytest.fixture
def label(command, model_path):
    """Labels a tile: its classes, and the lines of complaint."""
    from survey_files import column, write_tile

    def run(cloud, *options, model=model_path, status=0, **tile):
        path = write_tile("in.las", cloud, **tile)
        _, lines = command("segment", model, path, "-o", "out.las", *options, status=status)
        return None if status else column("out.las"), lines

    return run
