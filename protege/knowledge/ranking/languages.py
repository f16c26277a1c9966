"""The words that say nothing about a topic, by the name of their language's stemmer.

They are left out of the index, and they tell which language a text is in. In each list, the
courtesies of a mail follow the bar.
"""

STOP_WORDS = {
    "english": """a about also am an and any are aren as at be because been being but by can cannot
        could couldn d did didn do does doesn doing don for from had has have haven having he her
        here him his how i if in into is isn it its just ll m me my myself of or our re s she should
        so some such t than that the their them then there these they this those to too ve very was
        wasn we were what when where which who whom why will with would you your
        | cheers dear hello hey hi kindly ok okay please regards sincerely thank thanks""",
    "german": """aber als am an auch auf aus bei bin bis da das dass dem den der des die diese
        dieser du ein eine einem einen einer es für habe haben hat ich ihr ihre ihnen im in ist kann
        können man mein meine meinen mich mir mit nach oder sich sie sind so um und uns vom von wann
        war was wenn werden wie wir wird wo zu zum zur
        | bitte dank danke freundlichen geehrte geehrter grüße grüßen hallo vielen""",
    "french": """à ai au aux avec c ce ces cette comment d dans de des du elle en est et être il j
        je l la le les m ma mais me mes mon n ne nos notre nous on ou par peut pour puis qu que quel
        quelle qui s sa se ses si son sont sur un une vos votre vous y
        | bonjour bonsoir cordialement merci""",
    "spanish": """a al como con cual cuando de del donde el en es esta este ha hay he la las le lo
        los me mi mis o para pero por puede puedo que se si son su sus te tu un una y yo
        cómo cuál cuándo dónde está qué
        | favor gracias hola saludos""",
    "portuguese": """a ao as com como da das de do dos e é ela ele em essa esse está eu foi mas me
        meu minha na nas no nos o onde os ou para pode por posso qual quando que são se seu sua um
        uma você | cumprimentos favor obrigada obrigado olá""",
    "italian": """a al alla che ci come con da dei del della di dove e è gli ha ho i il in io l la
        le lo ma mi mia mio nel nella o per posso può quando questo se si sono su sua suo un una
        | buongiorno ciao grazie saluti""",
    "dutch": """aan als bij dan dat de deze die dit een en er heb heeft het hoe ik in is je kan kunt
        maar me met mijn naar of om ook op te u uw van voor waar wanneer wat we wij wordt zijn
        | alstublieft bedankt groet groeten hallo""",
    "swedish": """att av de den det din du där eller en ett från för har hur i inte jag kan med men
        mig min mitt när och om på som så till vad var vi är | hej hälsningar tack""",
    "danish": """af at de den der det din du eller en er et for fra har hvad hvis hvor hvordan i
        ikke jeg kan med men mig min mit når og om på som til vi | hej hilsen tak""",
    "norwegian": """at av de den det din du eller en er et for fra har hva hvis hvor hvordan i ikke
        jeg kan med meg men min mitt når og om på som til vi å | hei hilsen takk""",
    "finnish": """ei että ja jos kanssa kuin kun milloin minun minä missä miten mitä mutta myös ne
        olen oli on ovat se sen tai tämä voi voin voit | hei kiitos terveisin""",
    "polish": """a aby ale co czy dla do gdzie i jak jest jeśli kiedy lub mi mogę moje można mój na
        nie o od oraz po przez się są to w z za że | dziękuję pozdrawiam proszę witam""",
    "czech": """a aby ale co do jak jako je jsem jsou k kde kdy mi mohu můj na nebo o od po pokud
        pro při s se si to v ve z za že | ahoj děkuji prosím""",
    "romanian": """a al care ce cu cum că când dacă de din este la meu o pe pentru pot sau se sunt
        să un unde în și | bună mulțumesc""",
    "hungarian": """a az azt csak de egy ez ha hogy hogyan hol is meg mi mikor nem vagy van én és
        | köszönöm üdvözlettel""",
    "turkish": """ama ben bir bu da daha de en gibi ile için kadar mi mı nasıl ne nerede olarak ve
        veya | lütfen merhaba teşekkürler""",  # noqa: RUF001
    "indonesian": """ada akan anda apa atau bagaimana bisa dalam dan dapat dari dengan di ini itu
        jika kami ke pada saya untuk yang | halo kasih terima""",
    "russian": """а бы в вам вас ваш вы где да для до его если же за и из или к как когда ли меня
        мне могу можно мой мы на о он она от по при с так то у что это я
        | здравствуйте пожалуйста привет спасибо""",  # noqa: RUF001
    "greek": """από για δεν είναι η θα και με μου να ο οι που πώς σας σε στη στην στο τα τη την της
        το του των | ευχαριστώ""",  # noqa: RUF001
    "arabic": "أن أو إلى التي الذي على عن في كيف ما مع من هذا هذه هل هو | شكرا مرحبا",
    "hindi": "आप और का कि की के कैसे को क्या पर में मैं यह से है हैं | धन्यवाद नमस्ते",
}

# These courtesies are ordinary words in English, so a query that is one of them is a search.
ALSO_ENGLISH = frozenset({"favor", "halo", "tack"})

# A text with no stop word gets its language from its script, or counts as English.
SCRIPTS = {
    "russian": "[\u0430-\u044f]",
    "greek": "[\u03b1-\u03c9]",
    "arabic": "[\u0627-\u064a]",
    "hindi": "[\u0904-\u0939]",
}

# The small talk of an English mail. These count for little in a query, but stay in the index.
_FILLERS = """advance advice advise afternoon all anybody anyone anything appreciate appreciated ask
    asking assist assistance best day evening explain figure fw fwd get good got great help hope
    hoping idea ideas issue kind know let like look lot many maybe morning much need one perfect
    possible problem query question questions quick really someone something sorry subject
    suggestions team tell thing things think thoughts urgent us want warm way well wishes wonder
    wondering wrong yes yours
    cause fix happening normal resolve solve worked"""
FILLERS = frozenset(_FILLERS.split())

_GREETINGS = "ahoj bonjour bonsoir buongiorno dear hallo hei hej hello hey hi hola olá sehr witam"
GREETINGS = frozenset(_GREETINGS.split())
