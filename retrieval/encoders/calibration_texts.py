"""The texts on which the shipped ranges were measured: short and long, in several scripts."""

TEXTS = (
    "dog",
    "bridge",
    "sunset",
    "birthday cake",
    "a red tractor in a field",
    "two children playing on the beach",
    "an old woman reading a newspaper by the window.",
    "screenshot of a spreadsheet",
    "a black and white photo of a narrow street at night, with wet stones and one lamp",
    "a plate of noodles, a glass of beer and some chopsticks on a wooden table",
    "three people in yellow helmets are climbing a steep rock above a lake, while a fourth "
    "waits below with a rope, and dark clouds gather over the snowy peaks in the distance.",
    "receipt from 2019",
    "ein fahrrad vor einem alten haus",
    "un bateau dans le port",
    "niños jugando al fútbol",
    "зимний лес",
    "桌子上的一杯茶",
    "夜の東京タワー",
    "سوق قديم",
    "पहाड़ और नदी",
    "공원의 벚꽃",
    "🎂🎈",
)
