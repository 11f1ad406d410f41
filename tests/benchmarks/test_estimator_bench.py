from unfreeze.cli.main import main


def test_the_estimator_is_shown_beside_the_meter_on_both_sets_of_scenes(capsys):
    assert main(["bench", "estimator", "--scenes", "3", "--skip-real"]) == 0
    lines = capsys.readouterr().out.splitlines()
    errors = [line.split()[-2:] for line in lines if "mean absolute error" in line]
    assert len(errors) == 2
    assert all(0 < float(error) < 2 for row in errors for error in row)
