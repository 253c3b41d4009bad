"""Topics as a user would list them, each with a pattern for the data set's labels that it covers.

The first pattern that matches a label applies. Findings whose label matches none are not scored.
"""

_HOTEL_TOPICS = {
    "prices": "price: cost, value for money",
    "clean": "cleanliness: clean or dirty",
    "^location": "location: neighbourhood, distance to sights and transport",
    "^service": "service: host, staff, check-in",
    "^rooms": "rooms: bed, bathroom, size of the room",
    "^room_amenities": "amenities: wifi, kitchen, TV, towels",
    "^food": "food: breakfast, restaurant, drinks",
    "^hotel": "hotel: the stay overall, recommending it",
}
REVIEW_TOPICS = {
    "MEMD Books": {
        "plot": "plot: story, ending",
        "characters": "characters: hero, heroine",
        "author": "author: writer, writing style",
        "^book": "book: the book overall",
    },
    "MEMD Clothing": {
        "price": "price: cost, value for money",
        "size": "size: fit, too small or too large",
        "looking": "looks: colour, style",
        "quality": "quality: material, comfort, durability",
        "^service": "service: shipping, returns, seller",
        "general": "overall: loving or recommending the item",
    },
    "MEMD Hotel": _HOTEL_TOPICS,
    "MEMD Laptop": {
        "price": "price: cost, value for money",
        "^laptop": "laptop: the computer overall",
        "^display": "display: screen, resolution, brightness",
        "^keyboard": "keyboard: keys, typing",
        "^battery": "battery: battery life, charging",
        "^support": "support: customer service, warranty",
        "^os": "operating system: Windows, Chrome OS",
        "^software": "software: apps, programs",
        "^ports": "ports: USB, HDMI",
        "^multimedia": "multimedia: speakers, sound, webcam",
    },
    "MEMD Restaurant": {
        "prices": "prices: cost, value for money",
        "^food": "food: dishes, taste, portions",
        "^service": "service: waiters, staff, waiting time",
        "^ambience": "ambience: decor, atmosphere, noise",
        "^drinks": "drinks: wine, beer, coffee, cocktails",
        "^location": "location: neighbourhood, parking",
        "^restaurant": "restaurant: the place overall, recommending it, coming back",
    },
    "OATS food": {
        "prices": "price: cost, value for money",
        "^shipment": "shipping: delivery, packaging",
        "availability": "availability: finding it in stores or on Amazon",
        "^food": "food: taste, flavour, quality, the product overall",
    },
    "OATS hotels (dev)": _HOTEL_TOPICS,
}
