from oddwatch.edge.text import natural_key


def test_numbers_sort_by_value_and_letters_whatever_their_case():
    names = ["0", "02", "2", "10", "9" * 5000, "a", "B", "b", "clip9.mp4", "Clip10.mp4", "clip.mp4"]
    assert sorted(set(names), key=natural_key) == names
