"""Synonyms of COCO's class names, and terms that no COCO box covers."""


def _split_terms(comma_separated: str) -> list[str]:
    return [term.strip() for term in comma_separated.split(",")]


FOODS = _split_terms(
    "pizza, sandwich, hot dog, cake, donut, broccoli, carrot, banana, apple, orange"
)
ANIMALS = _split_terms("cat, dog, bird, horse, sheep, cow, elephant, bear, zebra, giraffe")
VEHICLES = _split_terms("car, truck, bus, motorcycle, train")
DRINKS = _split_terms("cup, wine glass, bottle")

# In addition to the class name.
SYNONYMS = {
    name: _split_terms(comma_separated)
    for name, comma_separated in {
        "person": "man, woman, guy, girl, boy, kid, child, baby, lady, people, friend, sister, "
        "brother, mom, dad, waiter, waitress, chef, staff, player, singer, teacher, driver, crowd, "
        "team, fans, son, daughter, wife, husband, coach, doctor, bartender, hostess, band, "
        "he, she, president, officer, student, rider, skier, surfer, guide, family, server",
        "bicycle": "bike, bikes, bicycles, mountain bike",
        "car": "cars, taxi, sedan, SUV, rental car, Tesla, BMW, Ferrari, Toyota",
        "motorcycle": "motorbike, scooter, moped, Harley",
        "airplane": "plane, jet, aircraft, aeroplane, planes",
        "bus": "buses, shuttle, school bus, minibus",
        "train": "tram, locomotive, subway, metro, trains",
        "truck": "lorry, pickup, van, fire engine",
        "boat": "ship, yacht, ferry, canoe, boats",
        "traffic light": "traffic lights, stoplight",
        "fire hydrant": "hydrant",
        "stop sign": "road sign",
        "bench": "park bench, benches",
        "bird": "birds, duck, parrot, owl, seagull, pigeon, swan, eagle, penguin",
        "cat": "kitten, kitty, cats, tabby",
        "dog": "puppy, pup, dogs, labrador, poodle, terrier, doggy",
        "horse": "pony, horses, stallion",
        "sheep": "lamb, goat",
        "cow": "cows, cattle, bull, calf",
        "elephant": "elephants",
        "bear": "panda, polar bear, grizzly",
        "zebra": "zebras",
        "giraffe": "giraffes",
        "backpack": "rucksack, school bag",
        "umbrella": "parasol, umbrellas",
        "handbag": "bag, purse, tote",
        "tie": "necktie, bow tie",
        "suitcase": "luggage, baggage",
        "sports ball": "ball, soccer ball, football",
        "baseball bat": "bat",
        "baseball glove": "glove, mitt",
        "tennis racket": "racket, racquet",
        "bottle": "bottles, water bottle, flask",
        "wine glass": "glass, glasses, goblet",
        "cup": "mug, cups, coffee cup",
        "bowl": "bowls",
        "banana": "bananas",
        "apple": "apples",
        "orange": "oranges, lemon",
        "sandwich": "burger, sandwiches, toast, bagel, bread",
        "hot dog": "sausage, hotdog",
        "pizza": "pizzas, pizza slice, margherita",
        "donut": "doughnut, donuts, cookies",
        "cake": "dessert, cupcake, cheesecake, birthday cake, pie",
        "chair": "chairs, seat, seats, stool, armchair",
        "couch": "sofa, settee",
        "potted plant": "plant, plants, flowers, houseplant, bouquet",
        "bed": "mattress, beds, pillow, bedding",
        "dining table": "table, desk, tables",
        "toilet": "loo, lavatory, toilet seat",
        "tv": "TV, television, monitor, screen, display",
        "laptop": "computer, notebook, MacBook",
        "remote": "remote control, controller",
        "keyboard": "keys, keypad",
        "cell phone": "phone, iPhone, smartphone, mobile",
        "oven": "stove, cooker, range",
        "sink": "basin, washbasin",
        "refrigerator": "fridge, freezer",
        "book": "books, novel, magazine",
        "clock": "clocks, watch",
        "vase": "vases, pot",
        "teddy bear": "teddy, toy, stuffed animal, plushie",
        "hair drier": "hair dryer",
    }.items()
}

# Terms that match any of several classes.
GROUPS = [
    (
        FOODS,
        _split_terms(
            "food, meal, dish, lunch, dinner, breakfast, snack, pasta, salad, steak, sushi, rice, "
            "noodles, soup, fries, curry, tacos, pancakes, fruit, vegetables, ice cream, seafood"
        ),
    ),
    (
        ANIMALS,
        _split_terms("animal, animals, pet, lion, tiger, cheetah, fox, deer, rabbit, monkey"),
    ),
    (VEHICLES, _split_terms("vehicle, vehicles")),
    (DRINKS, _split_terms("drink, drinks, coffee, tea, beer, wine, cocktail, juice, latte, soda")),
]

UNSEEN = _split_terms(
    "service, price, prices, value, wifi, battery, battery life, delivery, shipping, wait, music, "
    "noise, smell, atmosphere, ambience, support, customer service, warranty, performance, speed, "
    "software, app, update, signal, sound, quality, cost, fee, bill, refund, booking, reservation, "
    "check-in, schedule, policy, plot, lyrics, commentary, internet, connection, timing, delay, "
    "experience, attitude, taste, flavor, menu, portions, selection, memory, storage, setup, "
    "economy, queue, parking, security, advice, soundtrack, ending, air conditioning, heating"
)

# Visible aspects that are not COCO classes.
UNBOXED = _split_terms(
    "room, view, pool, beach, hotel, location, lobby, shower, garden, museum, tower, bridge, "
    "camera, charger, speakers, design, concert, movie, flight, weather, stadium, shoes, jacket"
)

TERMS_OF_CLASS = {name: [name, *SYNONYMS.get(name, ())] for name in (*SYNONYMS, *FOODS)}
